"""Run the command line as `python -m mrfcm`."""

from mrfcm.cli.app import main

main()
