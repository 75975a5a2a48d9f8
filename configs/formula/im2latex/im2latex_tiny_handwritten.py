_base_ = 'im2latex_tiny_printed.py'

symbols = r"""
! ( ) + , - . / 0 1 2 3 4 5 6 7 8 9 < = > A B C E F G H I L M N P R S T V X Y [ ] ^ _ a b c d e f
g h i j k l m n o p q r s t u v w x y z { | } \Delta \alpha \beta \cdot \cdots \cos \div \exists
\forall \frac \gamma \geq \in \infty \int \lambda \ldots \leq \lim \log \mu \neq \phi \pi \pm
\prime \rightarrow \sigma \sin \sqrt \sum \tan \theta \times \{ \}
"""
model = dict(
    symbols=symbols,
    encoder=dict(init_cfg=dict(type='Pretrained', checkpoint='docmm://formula', prefix='encoder')),
    decoder=dict(
        type='docmm.AttentionLSTM', hidden_size=256, output_size=192, coverage=(3, 5), dropout=0.2
    ),
    max_length=250,
)

train_dataloader = dict(
    batch_size=18,
    dataset=dict(
        ann_file=['data/handwriting', *['data/crohme/train'] * 4],
        pipeline=[
            dict(type='docmm.LoadImage', to_grayscale=True),
            dict(type='docmm.LoadLatex', expand_operator_names=False),
            dict(type='docmm.RandomHandwritingDistortion'),
            dict(type='docmm.NormalizeFormula', text_height=19, jitter=0.15),
            dict(type='docmm.DistortFormula', prob=0.2),
            dict(type='docmm.PackFormulaInputs'),
        ],
    ),
)
test_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.LoadLatex', expand_operator_names=False, use_reference_tokens=True),
    dict(type='docmm.NormalizeFormula', text_height=19),
    dict(type='docmm.PackFormulaInputs'),
]
val_dataloader = dict(dataset=dict(ann_file='data/crohme/val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(ann_file='data/crohme/test', pipeline=test_pipeline))
optim_wrapper = dict(optimizer=dict(lr=3e-3))
