import sys
import traceback

try:
    sys.exit(2)
except SystemExit:
    traceback.print_exc()

log = open("log.txt", "w")  # noqa: SIM115 (Python is left to flush it.)
log.write("the last line")
sys.exit("no checkpoint was found")
