package hosts

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestOnlyRootDoesWhatOnlyRootMay(t *testing.T) {
	const prepare = "sudo sh -c 'umask 077; echo secret >/etc/private; echo x >/root/note; echo x >/tmp/roots'; "
	for script, want := range map[string]string{
		"cat /etc/private; sudo cat /etc/private":                            "cat: /etc/private: Permission denied\nsecret\n",
		"grep secret /etc/private; echo $?":                                  "grep: /etc/private: Permission denied\n2\n",
		"cp /etc/private /tmp/mine":                                          "cp: cannot open '/etc/private' for reading: Permission denied\n",
		"mv /etc/private /tmp/mine; ls /tmp":                                 "mv: cannot move '/etc/private': Permission denied\nroots\n",
		"sudo cat </etc/private":                                             "bash: /etc/private: Permission denied\n",
		"sudo echo x >/etc/new; echo x | sudo tee /etc/new":                  "bash: /etc/new: Permission denied\nx\n",
		"ls /root; head /root/note":                                          "ls: cannot open directory '/root': Permission denied\nhead: cannot open '/root/note' for reading: Permission denied\n",
		"ls -ld /root /etc/private | cut -c1-10":                             "-rw-------\ndrwx------\n",
		"stat -c '%a %s %U' /etc/private":                                    "600 7 root\n",
		"[ -r /etc/private ] || [ -w /etc ] || [ -e /root/note ] || echo no": "no\n",
		"rm -f /tmp/roots /etc/private; ls /tmp/roots":                       "rm: cannot remove '/tmp/roots': Operation not permitted\n/tmp/roots\n",
		"mkdir /opt/x; chmod 644 /etc/private":                               "mkdir: /opt/x: Permission denied\nchmod: /etc/private: Operation not permitted\n",
		"pwd; mkdir -p a/b; echo x >a/b/c; stat -c %U a/b/c":                 "/home/vcap\nvcap\n",
		"echo x >/tmp/no/such":                                               "bash: /tmp/no/such: No such file or directory\n",
		"chown vcap /etc/private":                                            "chown: changing ownership of '/etc/private': Operation not permitted\n",
		"sudo chown vcap:adm /etc/private; cat /etc/private; ls -l /etc/private | awk '{print $3, $4}'":               "secret\nvcap adm\n",
		"touch a; sudo mv a /opt; sudo install -o etcd -m 600 /opt/a /opt/b; stat -c %U /opt/a; stat -c %U:%a /opt/b": "vcap\netcd:600\n",
		"export A=1; sudo printenv A; sudo -E printenv A; sudo A=2 printenv A":                                        "1\n2\n",
		"echo 'whoami; pwd' | sudo su -; echo 'echo $HOME' | sudo -i":                                                 "root\n/root\n/root\n",
	} {
		t.Run(script, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t)
			g.Expect(l.ssh(t, prepare+"{ "+script+"; } 2>&1", "", false).Stdout).To(Equal(want))
			g.Expect(l.summaries(record.Limit)).To(BeEmpty())
		})
	}
}

func TestWhatCannotBeDoneExactlyIsReportedAndLosesNothing(t *testing.T) {
	for _, tt := range []struct{ script, limit, left string }{
		{"mkdir a; sudo sh -c 'umask 077; echo key >a/f'; mv a b; sudo cat a/f", "moving /home/vcap/a/f without the right to read it", "key\n"},
		{"echo a >f; sudo fallocate -l 999G /big; mv f g; cat f g", "mv on a full disk", "a\n"},
		{"echo a >f; sudo fallocate -l 999G /big; sed -i s/a/long/ f; cat f", "", "a\n"},
		{"sudo truncate -s 0 /var/log/served; cat /var/log/served", "changing /var/log/served", "a line\n"},
		{"echo 'now=$SECONDS' >lib.sh; . ./lib.sh", "the variable SECONDS", ""},
		{"mkdir -p a/b a/c; touch a/b/f; sudo chown root a/c; sudo chmod 700 a/c; echo a/*/*", "", "a/b/f\n"},
	} {
		t.Run(tt.script, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t)
			l.Mount("/var/log/served", Text("a line\n"))
			g.Expect(l.ssh(t, tt.script, "", false).Stdout).To(Equal(tt.left))
			if tt.limit == "" {
				g.Expect(l.summaries(record.Limit)).To(BeEmpty())
			} else {
				g.Expect(l.summaries(record.Limit)).To(ContainElement(HavePrefix(tt.limit)))
			}
		})
	}
}
