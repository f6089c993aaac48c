from feedloom.cli import main

main()
