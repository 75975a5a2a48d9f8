Collections:
  - Name: serum
    Metadata:
      Architecture: [Swin, query decoder, token merge, transformer decoder]
    Paper:
      Title: 'Attention Where It Matters: Rethinking Visual Document Understanding with Selective Region Concentration'
    README: configs/understanding/serum/README.md

Models:
  - Name: serum_tiny_pretrain
    In Collection: serum
    Config: configs/understanding/serum/serum_tiny_pretrain.py
    Results: []
    Weights: null
  - Name: serum_tiny_receipts
    Alias: [serum]
    In Collection: serum
    Config: configs/understanding/serum/serum_tiny_receipts.py
    Results: []
    Weights: docmm://serum
  - Name: serum_swin-b_paper
    In Collection: serum
    Config: configs/understanding/serum/serum_swin-b_paper.py
    Results: []
    Weights: null
