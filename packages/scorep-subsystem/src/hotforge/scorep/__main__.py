from hotforge.scorep.launcher import main

main()
