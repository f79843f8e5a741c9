"""`export`: write a trained decoder as ONNX, or its weights as arrays."""

from onn_polar.cli.arguments import Parser


def main(args: list[str]) -> None:
    parser = Parser("export")
    parser.add_argument("--ckpt_path", required=True)
    parser.add_argument(
        "--output",
        required=True,
        help=".onnx, .npz or .mat for the weights, or .ckpt for a checkpoint without the optimiser",
    )
    parser.add_classes()
    with parser.reading(args) as options:
        from onn_polar.workflows.export import export

        export(**options)
    print(f"Wrote {options['output']}")
