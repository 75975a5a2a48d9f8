# The backbone, neck and text head that the tiny spotter and the word crop recognizer share.
recognizer = dict(
    backbone=dict(
        type='docmm.TextConvBackbone',
        stages=[
            [
                dict(channels=16, kernel=4, stride=2),
                dict(channels=48, kernel=4, stride=2),
                dict(channels=48, residual=True),
            ],
            [dict(channels=96, stride=2), dict(channels=96, residual=True)],
            [dict(channels=128, stride=2)]
            + [
                dict(channels=128, residual=True, dilation=rate, padding=rate) for rate in (1, 2, 4)
            ],
        ],
    ),
    neck=dict(type='docmm.StrideFusion', in_channels=(48, 96), channels=64),
    text_head=dict(
        type='docmm.MaskedTextHead',
        dictionary='{{ fileDirname }}/latin.txt',
        short_side=None,
        label_smoothing=0.0,
        encoder=dict(
            type='docmm.ConvEncoder',
            in_channels=64,
            layers=[
                dict(channels=64, residual=True),
                dict(channels=128, stride=2),
                dict(channels=128, residual=True),
                dict(channels=128, residual=True),
                dict(channels=128, relu=False),
            ],
            max_period=40,
        ),
        decoder=dict(
            type='docmm.AttentionLSTM',
            embedding_dim=64,
            hidden_size=192,
            output_size=160,
            attention_dim=64,
            coverage=(3, 3),
        ),
    ),
)
