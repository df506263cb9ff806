from hotforge.cli.program import main

main()
