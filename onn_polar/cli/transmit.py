"""`transmit`: write noisy frames and their messages."""

from onn_polar.cli.arguments import Parser, count


def main(args: list[str]) -> None:
    parser = Parser("transmit")
    parser.add_argument("--ebno_db", type=float, required=True, help="the noise level")
    parser.add_argument("--frames", type=count, default=1000, help="how many (default: 1000)")
    parser.add_argument("--output", required=True, help="the samples: .npy, .csv, .txt, .mat or -")
    parser.add_argument("--messages", help="the messages: those, .hex or .bin (packed bytes)")
    parser.add_argument("--seed", type=count, default=0)
    parser.add_argument("--ckpt_path", help="a checkpoint whose code and channel to use")
    parser.add_channel()
    parser.add_code()
    with parser.reading(args) as options:
        from onn_polar.workflows.transmit import transmit

        transmit(**options)
