from opreg.cli import main

main()
