from reeflog.cli import main

main()
