"""The options of `fit`, `validate` and `test` that are read before Lightning is imported."""

from argparse import Namespace

from onn_polar.cli.arguments import Parser, join_numbers

_COMMON = """common settings (--help_all lists every one, with its default):
  --model.n, --model.k, --model.construction, --model.design_ebno_db, --model.info_set,
  --model.bit_reversed, --model.width, --model.features, --model.bits, --model.lr
  --data.ebno_db, --data.batch_size, --data.train_size, --data.val_size, --data.test_size,
  --data.test_ebno_db
  --trainer.max_steps, --trainer.default_root_dir, --trainer.accelerator, --trainer.devices
  --seed_everything, --print_config"""


def read_options(command: str, args: list[str]) -> tuple[Namespace, list[str]]:
    """The command's own options, and the arguments that are left for LightningCLI."""
    parser = Parser(command, _COMMON)
    add = parser.add_argument
    add("-c", "--config", action="append", default=[], help="a YAML file; later ones and flags win")
    if command == "fit":
        add("--ckpt_path", help="resume from this checkpoint, with its settings")
    else:
        add("--ckpt_path", help="the checkpoint to score")
        add("--output", help="also write the rows, as .csv or .json")
    options, rest = parser.parse_known_args(join_numbers(args))
    rest = ["--help" if arg == "--help_all" else arg for arg in rest]
    if command != "fit" and not options.ckpt_path and "--help" not in rest:
        parser.error("--ckpt_path is required: without it there are only random weights to score")
    return options, rest
