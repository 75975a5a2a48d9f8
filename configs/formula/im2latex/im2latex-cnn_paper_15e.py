# The variant in which a strided convolution replaces the last two pooling layers.
_base_ = 'im2latex_paper_15e.py'

model = dict(
    encoder=dict(
        layers=[
            dict(channels=64, pool=(2, 2)),
            dict(channels=128, pool=(2, 2)),
            dict(channels=256),
            dict(channels=256),
            dict(channels=512),
            dict(channels=512, kernel=(2, 4), stride=2, padding=(1, 2), relu=False),
            dict(channels=512, padding=0),
        ]
    )
)
