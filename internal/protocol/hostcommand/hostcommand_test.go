package hostcommand

import (
	"slices"
	"testing"
)

func TestLacking(t *testing.T) {
	for script, want := range map[string][]string{
		"cd /tmp && monit summary | grep -c running; [ -f a ] || echo no": nil,
		"resize2fs /dev/sda1": {"resize2fs"},
		"sudo -u vcap timeout -k 1 5 /usr/sbin/tc qdisc show":             {"tc"},
		"env A=b nohup stress & echo $(lvs)":                              {"lvs", "stress"},
		`sudo sh -c "lvextend \"$size\" && sync_all"`:                     {"lvextend", "sync_all"},
		"tidy() { rm -f a; }; tidy; $tool; ./mine; /opt/vendor/bin/check": nil,
		"command -v yum": nil,
	} {
		if got := Lacking(script); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestLackingOverSSH(t *testing.T) {
	for script, want := range map[string][]string{
		"helm list; ansible-playbook fix.yml":                        nil,
		`ssh -o BatchMode=yes -p 22 "$host" sudo lvextend -L +1G`:    {"lvextend"},
		`ssh $options root@master uptime_of`:                         {"uptime_of"},
		`timeout 5 ssh master/0 'cat /etc/hosts | column_of' | helm`: {"column_of"},
		`bosh -d prod ssh master -c "sudo yum install $package"`:     {"yum"},
		`ssh "$host" "$command"`:                                     nil,
	} {
		if got := LackingOverSSH(script); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}
