Collections:
  - Name: roi_masking
    Metadata:
      Architecture: [Mask R-CNN, attention LSTM]
    Paper:
      Title: Towards Unconstrained End-to-End Text Spotting
    README: configs/spotting/roi_masking/README.md

Models:
  - Name: spotter_tiny
    Alias: [spotter]
    In Collection: roi_masking
    Config: configs/spotting/roi_masking/spotter_tiny.py
    Results: []
    Weights: docmm://spotter
  - Name: recognizer_tiny_word-crops
    In Collection: roi_masking
    Config: configs/spotting/roi_masking/recognizer_tiny_word-crops.py
    Results: []
    Weights: docmm://spotter
  - Name: spotter_r50_paper
    In Collection: roi_masking
    Config: configs/spotting/roi_masking/spotter_r50_paper.py
    Results: []
    Weights: null
