from adlcert.cli import main

main()
