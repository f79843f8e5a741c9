from onn_polar.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
