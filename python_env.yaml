# A full version, so that pyenv does not build each new patch release.
python: "3.12.1"
build_dependencies:
  - pip
dependencies:
  - .[projects]
