package hosts

import (
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestFilesFillTheDisk(t *testing.T) {
	const fill = "cd /var/log; echo first >app.log; fallocate -l 15G app.log; "
	const used = "; df -h --output=used / | tail -n 1"
	for script, want := range map[string]string{
		"df -h --output=size,used,avail,pcent / | tail -n 1 | tr -s ' '":                         "20G 15G 5.0G 75%\n",
		"df -hT -x tmpfs | tr -s ' '":                                                            "Type Size Used Avail Use% Mounted on\n/dev/sda1 ext4 20G 15G 5.0G 75% /\n",
		"df -iP / | tr -s ' '":                                                                   "Inodes IUsed IFree IUse% Mounted on\n/dev/sda1 - - - - /\n",
		"df -x ext4":                                                                             "df: no file systems processed\n",
		"du -ah /var | grep app; du -sb app.log":                                                 "15G\t/var/log/app.log\n16106127360\tapp.log\n",
		"ls -lh app.log | cut -d ' ' -f 5; find /var -size +1G":                                  "15G\n/var/log/app.log\n",
		"fallocate -l 6G more || df -B1 --output=avail / | tail -n 1":                            "fallocate: fallocate failed: No space left on device\n0\n",
		"dd if=/dev/zero of=more bs=1M count=2048 status=none" + used:                            "17G\n",
		"dd if=/dev/zero of=more 2>/dev/null" + used:                                             "20G\n",
		"mv app.log old.log; stat -c %s old.log; tail -n 1 old.log" + used:                       "16106127360\nfirst\n15G\n",
		"mkdir journal; mv app.log journal/system@1.journal; journalctl --vacuum-size=1G" + used: "from /var/log/journal.\n0\n",
		"truncate -s 1G app.log" + used:                                                          "1.0G\n",
		"truncate -s 0 app.log" + used:                                                           "0\n",
		": >app.log" + used:                                                                      "0\n",
		"rm app.log" + used:                                                                      "0\n",
		"{ rm app.log" + used + " >&2; } >>app.log" + used:                                       "15G\n0\n",
	} {
		t.Run(script, func(t *testing.T) {
			host := (&Fleet{Record: func(record.Record) {}, Log: io.Discard}).Add("worker-0", "", "10.0.0.11")
			output, _ := host.Run(t.Context(), fill+script)
			NewWithT(t).Expect(output).To(HaveSuffix(want))
		})
	}
}
