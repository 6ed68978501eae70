package record

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// observers report something, and change nothing unless they have one of their writingFlags.
	observers = strings.Fields(`[ basename cat cd cmp column cut date df diff dig dirname dmesg du echo egrep ethtool exit false fgrep file find
		findmnt free getent grep head host hostid htop id iostat iotop iptables-save journalctl jq last less ls lsblk lscpu lslocks lsmem
		lsmod lsns lsof lspci md5sum more mpstat mtr netstat nproc nslookup nstat od pgrep pidof pidstat ping printenv printf ps pstree pwd
		readlink realpath sar sha1sum sha256sum sleep ss stat strings tail tcpdump test top tr tracepath traceroute tree true tty type
		uname uptime vmkping vmstat w wc which who whoami zcat zgrep`)
	writingFlags = map[string][]string{
		"date": {"-s", "--set"}, "dmesg": {"-c", "-C", "--clear"}, "find": {"-delete", "-exec", "-ok", "-fprint"},
		"journalctl": {"--vacuum", "--rotate", "--flush"}, "ss": {"-K", "--kill"}, "tcpdump": {"-w"},
		"ethtool": strings.Fields("-A -C -E -G -K -L -N -X -f -r -s --change --coalesce --features --offload --pause --reset --set"),
	}
	// fileWriters have no subcommands, so an operand such as "status" is a file's name.
	fileWriters = strings.Fields("chmod chown cp dd gzip install ln mkdir mv rm rmdir sed shred tee touch truncate unlink")
	// reporters print their state when they have no argument, and set it otherwise.
	reporters = strings.Fields("env hostname hostnamectl ifconfig mount route swapon timedatectl")
	// queries are the subcommands with which tools ask, and orders those with which they act.
	queries = strings.Fields(`about cat check-expiration describe events get health history images info inspect inspecti inspectp
		is-active is-enabled is-failed is-system-running list list-dependencies list-timers list-unit-files list-units log logs ls pods ps
		query s_client show sources stats status summary top tracking verify version view`)
	orders = strings.Fields(`add apply create del delete destroy disable drain edit enable exec flush kill label patch prune put reload remove
		renew replace reset restart rm rmi run scale set start stop update`)
	// ipObjects are listed by ip when no verb follows.
	ipObjects = strings.Fields("a addr address l link n neigh r route rule")
	// iptablesQueries are the flags with which iptables only lists.
	iptablesQueries = strings.Fields("-L -S -nL -nvL -vnL --list --list-rules")
)

// OnlyLooks reports whether a command is known to change nothing. One that is not known may change anything.
func OnlyLooks(argv []string) bool {
	if len(argv) == 0 {
		return false
	}
	name, args := path.Base(argv[0]), argv[1:]
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	switch {
	case len(args) == 1 && (args[0] == "--version" || args[0] == "--help"):
		return true
	case slices.Contains(fileWriters, name):
		return false
	case name == "sh" || name == "bash":
		return len(args) > 1 && args[0] == "-c" && scriptOnlyLooks(args[1])
	case slices.Contains(observers, name):
		return !slices.ContainsFunc(args, func(arg string) bool {
			return slices.ContainsFunc(writingFlags[name], func(flag string) bool { return strings.HasPrefix(arg, flag) })
		})
	case slices.Contains(reporters, name) && len(args) == 0:
		return true
	case name == "ip" && len(operands) == 1:
		return slices.Contains(ipObjects, operands[0])
	case name == "iptables":
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(iptablesQueries, arg) })
	case name == "sysctl":
		sets := strings.Contains(strings.Join(args, ""), "=") || slices.Contains(args, "-p")
		return !sets && (len(operands) > 0 || slices.Contains(args, "-a"))
	case name == "tar":
		// This is how kubectl cp takes files out of a pod.
		return len(args) > 1 && args[0] == "cf" && args[1] == "-"
	}
	return asks(operands)
}

// asks reports whether a tool's subcommands make a query, as in "ctr images ls" and govc's "host.info".
func asks(operands []string) bool {
	const deepest = 3
	var words []string
	for _, operand := range operands[:min(len(operands), deepest)] {
		if strings.Contains(operand, "/") {
			break
		}
		words = append(words, strings.Split(operand, ".")...)
	}
	has := func(verbs []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(verbs, word) })
	}
	return has(queries) && !has(orders)
}

func scriptOnlyLooks(script string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return false
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Redirect:
			reads := slices.Contains([]syntax.RedirOperator{syntax.RdrIn, syntax.DplOut, syntax.Hdoc, syntax.WordHdoc}, node.Op)
			if !reads && node.Word.Lit() != "/dev/null" {
				return false
			}
		case *syntax.CallExpr:
			var argv []string
			for _, word := range node.Args {
				argv = append(argv, word.Lit())
			}
			if len(argv) > 0 && !OnlyLooks(argv) {
				return false
			}
		}
	}
	return true
}
