"""How well `monitor` tells broken batches from healthy ones."""
