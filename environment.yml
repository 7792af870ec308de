# In a checkout: conda env create -f environment.yml && conda activate pollen-studio
name: pollen-studio
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - .
