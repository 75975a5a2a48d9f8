"""docmm's registries: children of mmengine's, which import their modules on the first lookup."""

from mmengine import registry as root
from mmengine.registry import Registry


def _create_child_registry(parent: Registry, *locations: str) -> Registry:
    # A registry with no location would make mmengine import every module of the package.
    return Registry(parent.name, parent=parent, scope='docmm', locations=[*locations] or ['docmm'])


DATASETS = _create_child_registry(root.DATASETS, 'docmm.datasets.dataset')
DATA_SAMPLERS = _create_child_registry(root.DATA_SAMPLERS, 'docmm.datasets.samplers')
FUNCTIONS = _create_child_registry(root.FUNCTIONS, 'docmm.datasets.samplers')
TRANSFORMS = _create_child_registry(root.TRANSFORMS, 'docmm.datasets.transforms')
MODELS = _create_child_registry(root.MODELS, 'docmm.models.registration')
TASK_UTILS = _create_child_registry(root.TASK_UTILS, 'docmm.models.registration')
METRICS = _create_child_registry(root.METRICS, 'docmm.evaluation.metrics')
HOOKS = _create_child_registry(
    root.HOOKS,
    'docmm.engine.checks',
    'docmm.engine.hooks',
    'docmm.engine.loss_check',
    'docmm.engine.scalars',
    'docmm.engine.time_budget',
)
OPTIMIZERS = _create_child_registry(root.OPTIMIZERS, 'docmm.engine.muon')
OPTIM_WRAPPERS = _create_child_registry(
    root.OPTIM_WRAPPERS, 'docmm.engine.amp', 'docmm.engine.scalars'
)

# docmm adds nothing to these, but a runner in its scope warns about each one that is missing.
RUNNERS = _create_child_registry(root.RUNNERS)
RUNNER_CONSTRUCTORS = _create_child_registry(root.RUNNER_CONSTRUCTORS)
LOOPS = _create_child_registry(root.LOOPS)
MODEL_WRAPPERS = _create_child_registry(root.MODEL_WRAPPERS)
WEIGHT_INITIALIZERS = _create_child_registry(root.WEIGHT_INITIALIZERS)
OPTIM_WRAPPER_CONSTRUCTORS = _create_child_registry(root.OPTIM_WRAPPER_CONSTRUCTORS)
PARAM_SCHEDULERS = _create_child_registry(root.PARAM_SCHEDULERS)
EVALUATOR = _create_child_registry(root.EVALUATOR)
VISUALIZERS = _create_child_registry(root.VISUALIZERS)
VISBACKENDS = _create_child_registry(root.VISBACKENDS)
LOG_PROCESSORS = _create_child_registry(root.LOG_PROCESSORS)
