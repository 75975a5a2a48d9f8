Collections:
  - Name: LGPMA
    Metadata:
      Architecture: [Mask R-CNN, local pyramid head, global pyramid head]
    Paper:
      Title: 'LGPMA: Complicated Table Structure Recognition with Local and Global Pyramid Mask Alignment'
    README: configs/table/lgpma/README.md

Models:
  - Name: lgpma_tiny_9e_pubtables
    Alias: [lgpma]
    In Collection: LGPMA
    Config: configs/table/lgpma/lgpma_tiny_9e_pubtables.py
    Results: []
    Weights: docmm://lgpma
  - Name: lgpma_tiny_demo
    In Collection: LGPMA
    Config: configs/table/lgpma/lgpma_tiny_demo.py
    Results: []
    Weights: null
  - Name: lgpma_r50-fpn_12e_pubtabnet
    In Collection: LGPMA
    Config: configs/table/lgpma/lgpma_r50-fpn_12e_pubtabnet.py
    Results: []
    Weights: null
