Collections:
  - Name: Split-Merge
    Metadata:
      Architecture: [projection pooling, grid pooling]
    Paper:
      Title: Deep Splitting and Merging for Table Structure Decomposition
    README: configs/table/split_merge/README.md

Models:
  - Name: split-merge_tiny_4e_pubtables
    Alias: [split-merge]
    In Collection: Split-Merge
    Config: configs/table/split_merge/split-merge_tiny_4e_pubtables.py
    Results: []
    Weights: docmm://split-merge
  - Name: split-merge_small_6e_pubtables
    In Collection: Split-Merge
    Config: configs/table/split_merge/split-merge_small_6e_pubtables.py
    Results: []
    Weights: null
