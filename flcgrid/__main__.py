from flcgrid.cli import main

main()
