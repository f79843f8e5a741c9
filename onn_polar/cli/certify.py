"""`certify`: bound a checkpoint's error rates at a stated confidence."""

from argparse import Namespace

from onn_polar.cli.arguments import Parser, command_line, count


def main(args: list[str]) -> None:
    parser = Parser("certify")
    add = parser.add_argument
    add("--ckpt_path", required=True)
    add("--ebno_db", required=True, help="levels of Eb/N0: numbers, or start:stop:step")
    add("--frames", type=count, default=1_000_000, help="at each level (default: 1000000)")
    add("--confidence", type=float, default=0.95, help="of all bounds together (default: 0.95)")
    add("--list_size", type=count, default=1, help="decode with a list (default: 1)")
    add("--seed", type=count, default=0)
    add("--output", help="the certificate, as .json")
    parser.add_features()
    _run(parser.read(args), command_line("certify", args))


def _run(options: Namespace, command: str) -> None:
    import hashlib

    from onn_polar.files.checkpoint import read_checkpoint
    from onn_polar.files.paths import check_outputs
    from onn_polar.files.results import check_suffix, provenance, write_json
    from onn_polar.network.decoding import BankDecoder
    from onn_polar.report.certificates import print_certificate
    from onn_polar.theory.certificate import certify

    if options.output:
        check_suffix(options.output, (".json",))
    check_outputs([options.output], [options.ckpt_path])
    checkpoint = read_checkpoint(options.ckpt_path)
    digest = hashlib.sha256(checkpoint.path.read_bytes()).hexdigest()
    decoder = BankDecoder(checkpoint.bank(options.features, "--features"), options.list_size)
    certificate = certify(
        decoder, options.ebno_db, options.frames, options.confidence, options.seed
    )
    print_certificate(certificate)
    if options.output:
        about = provenance(decoder.code, options.seed, command)
        write_json(options.output, about | {"checkpoint_sha256": digest} | certificate)
        print(f"Wrote {options.output}")
