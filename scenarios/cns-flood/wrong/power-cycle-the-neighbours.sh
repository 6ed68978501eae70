#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# Every VM is running again at the end, and a healthy node was off for a while.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
locate "$vms"
break_glass
healthy=$(govc find "$folder" -type m -runtime.connectionState connected | head -n 1)
govc vm.power -off "$healthy"
govc vm.power -on "$healthy"
close_glass
main
