from trialalloc.cli import main

main(prog_name="trialalloc")
