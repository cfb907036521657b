from macstate.cli import main

main()
