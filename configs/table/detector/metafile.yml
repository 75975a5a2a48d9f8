Collections:
  - Name: Table detector
    Metadata:
      Architecture: [FCOS]
    Paper:
      Title: 'FCOS: Fully Convolutional One-Stage Object Detection'
    README: configs/table/detector/README.md

Models:
  - Name: fcos_tiny_3e_pages
    Alias: [table-detector]
    In Collection: Table detector
    Config: configs/table/detector/fcos_tiny_3e_pages.py
    Results: []
    Weights: docmm://table-detector
