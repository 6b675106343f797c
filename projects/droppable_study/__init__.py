"""How much added noise `Analysis.droppable` lists, and what retraining without the list costs."""
