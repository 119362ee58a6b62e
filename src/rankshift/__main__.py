from rankshift.cli.main import main

main()
