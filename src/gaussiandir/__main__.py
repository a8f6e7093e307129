from gaussiandir.commands.shell import run

run()
