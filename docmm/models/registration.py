"""Imports every registered model class."""

from .backbones.conv_encoder import ConvEncoder
from .backbones.projection_net import ProjectionNet
from .backbones.text_conv import StrideFusion, TextConvBackbone
from .backbones.timm_backbone import TimmBackbone
from .detection.detector import TableDetector
from .enhance.docdiff import BCEDiceLoss, DocDiff
from .enhance.unet import DocDiffUNet
from .extraction.query_decoder import QueryDecoder
from .extraction.serum import SeRum
from .formula.recognizer import FormulaRecognizer
from .heads.rpn_head import SampledRPNHead
from .layers.attention_lstm import AttentionLSTM
from .layers.relative_lstm import RelativeLSTM
from .layers.roi_extractor import LookupRoIExtractor
from .layers.token_merge import TokenMerge
from .layers.transformer import TextDecoder
from .spotting.detector_heads import OutlineAssigner, WordRoIHead
from .spotting.recognizer import MaskedRecognizer
from .spotting.spotter import Spotter
from .spotting.text_head import MaskedTextHead
from .table.lgpma.heads import GlobalPyramidHead, LGPMARoIHead, LocalPyramidHead
from .table.lgpma.model import LGPMA
from .table.recognizer import TableTTAModel
from .table.split_merge.model import SplitMerge
from .task_modules.assigners import ChunkedIoUAssigner, SideDistanceCoder, TextAssigner

__all__ = [
    'LGPMA',
    'AttentionLSTM',
    'BCEDiceLoss',
    'ChunkedIoUAssigner',
    'ConvEncoder',
    'DocDiff',
    'DocDiffUNet',
    'FormulaRecognizer',
    'GlobalPyramidHead',
    'LGPMARoIHead',
    'LocalPyramidHead',
    'LookupRoIExtractor',
    'MaskedRecognizer',
    'MaskedTextHead',
    'OutlineAssigner',
    'ProjectionNet',
    'QueryDecoder',
    'RelativeLSTM',
    'SampledRPNHead',
    'SeRum',
    'SideDistanceCoder',
    'SplitMerge',
    'Spotter',
    'StrideFusion',
    'TableDetector',
    'TableTTAModel',
    'TextAssigner',
    'TextConvBackbone',
    'TextDecoder',
    'TimmBackbone',
    'TokenMerge',
    'WordRoIHead',
]
