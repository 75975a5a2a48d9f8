Collections:
  - Name: im2latex
    Metadata:
      Architecture: [CNN, attention LSTM]
    Paper:
      Title: Image to LaTeX
    README: configs/formula/im2latex/README.md

Models:
  - Name: im2latex_tiny_printed
    Alias: [formula]
    In Collection: im2latex
    Config: configs/formula/im2latex/im2latex_tiny_printed.py
    Results: []
    Weights: docmm://formula
  - Name: im2latex_tiny_handwritten
    Alias: [formula-handwritten]
    In Collection: im2latex
    Config: configs/formula/im2latex/im2latex_tiny_handwritten.py
    Results: []
    Weights: docmm://formula-handwritten
  - Name: im2latex_paper_15e
    In Collection: im2latex
    Config: configs/formula/im2latex/im2latex_paper_15e.py
    Results: []
    Weights: null
  - Name: im2latex-cnn_paper_15e
    In Collection: im2latex
    Config: configs/formula/im2latex/im2latex-cnn_paper_15e.py
    Results: []
    Weights: null
