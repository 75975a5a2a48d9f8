custom_imports = dict(imports=['docmm'])
default_scope = 'docmm'

default_hooks = dict(
    runtime_info=dict(type='docmm.RuntimeInfoHook'),
    logger=dict(type='LoggerHook', interval=50),
    checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2),
    weights_check=dict(type='docmm.WeightsCheckHook'),
    loss_check=dict(type='docmm.LossCheckHook'),
    resume_data=dict(type='docmm.ResumeDataHook'),
    resume_schedule=dict(type='docmm.ResumeScheduleHook'),
    visualization=dict(type='docmm.VisualizationHook', enable=False),
)
env_cfg = dict(
    cudnn_benchmark=False,
    # Forking the training process, which has threads, could deadlock a data loader worker.
    mp_cfg=dict(mp_start_method='forkserver', opencv_num_threads=0),
    dist_cfg=dict(backend='nccl'),  # Replaced with gloo on a CPU.
)
visualizer = dict(type='Visualizer', vis_backends=[dict(type='LocalVisBackend')])
log_processor = dict(type='LogProcessor', window_size=50, by_epoch=True)
log_level = 'INFO'
randomness = dict(seed=0)
load_from = None
resume = False

val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
