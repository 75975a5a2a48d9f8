"""``docmm models`` and ``docmm export``."""

import argparse
from pathlib import Path

from .console import Subparsers


def _get_size_in_megabytes(path: Path) -> float:
    """Get the size of a file, or of a directory and its direct children."""
    return sum(entry.stat().st_size for entry in (path, *path.glob('*'))) / 1e6


def _run_models(args: argparse.Namespace) -> None:
    from docmm.weights.format import find_weights, list_pretrained_models, read_header

    paths = {args.name: find_weights(args.name)} if args.name else list_pretrained_models()
    for name, path in paths.items():
        header = read_header(path)
        card = dict(header['card'])
        summary = card.pop('summary', '')
        print(f'{name:21}{header["task"]!s:17}{_get_size_in_megabytes(path):4.1f} MB  {summary}')
        if args.name:
            for field, text in card.items():
                print(f'  {field.replace("_", " ")}: {text}')


def _run_export(args: argparse.Namespace) -> None:
    from docmm.deploy.export import export_onnx, export_weights
    from docmm.engine.config import load_config

    export_model = export_onnx if args.format == 'onnx' else export_weights
    export_model(load_config(args.config), args.checkpoint, args.out, card_path=args.card)
    print(f'{args.out}: {_get_size_in_megabytes(args.out):.1f} MB')


def add_commands(commands: Subparsers) -> None:
    """Add ``models`` and ``export``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser('models', help='list the pretrained models')
    parser.add_argument('name', nargs='?', help='print the card of this model name or weights file')
    parser.set_defaults(run=_run_models)

    parser = commands.add_parser('export', help='convert a checkpoint to self-contained weights')
    parser.add_argument('config')
    parser.add_argument('checkpoint')
    parser.add_argument(
        '--out', type=Path, required=True, help='.safetensors file, or a new directory for onnx'
    )
    parser.add_argument('--format', choices=['safetensors', 'onnx'], default='safetensors')
    parser.add_argument('--card', type=Path, help='model card, as a YAML file')
    parser.set_defaults(run=_run_export)
