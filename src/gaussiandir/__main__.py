from gaussiandir.cli.main import run

run()
