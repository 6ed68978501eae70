package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
)

func init() { register(map[string]Command{"kubectl": kubectl}) }

var (
	// These would use the real machine's files, ports or programs.
	refusedSubcommands = strings.Fields("config cp diff edit kuberc kustomize plugin port-forward proxy")
	refusedFlags       = strings.Fields(`-k -s --kustomize --server --proxy-url --kuberc --certificate-authority --client-certificate
		--client-key --profile --profile-output --template --edit --custom`)
	fileFlags = strings.Fields("-f --filename --patch-file --from-file --from-env-file --cert --key")
	// Any other flag before the subcommand takes a value.
	globalSwitches = strings.Fields(
		"-h --help --insecure-skip-tls-verify --match-server-version --warnings-as-errors --disable-compression")
)

func kubectl(ctx context.Context, c *Call) error {
	tool, err := c.NewTool()
	if err != nil {
		return err
	}
	defer tool.Close()
	args, named, err := kubectlArguments(tool)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config, err := c.kubeconfig(ctx, named)
	if errors.Is(err, errNoKubeconfig) {
		fmt.Fprintln(c.Stderr, "The connection to the server localhost:8080 was refused - did you specify the right host or port?")
		return Exit(1)
	}
	if err != nil {
		return err
	}
	file := tool.folder.real("kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		return err
	}
	return tool.Run(ctx, "kubectl", args, []string{"KUBECONFIG=" + file})
}

func kubectlSubcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if !strings.HasPrefix(arg, "-") {
			return arg
		}
		takesNext := strings.HasPrefix(arg, "--") && !strings.Contains(arg, "=") || len(arg) == 2
		if takesNext && !slices.Contains(globalSwitches, arg) {
			i++
		}
	}
	return ""
}

// splitFlag returns the flag in an argument that can take a value, what stands before it in a group such as -Rf, and its joined value.
func splitFlag(arg, switches string) (before, flag, value string) {
	if strings.HasPrefix(arg, "--") {
		flag, value, _ = strings.Cut(arg, "=")
		return "", strings.ReplaceAll(flag, "_", "-"), value
	}
	rest := strings.TrimLeft(strings.TrimPrefix(arg, "-"), switches)
	if !strings.HasPrefix(arg, "-") || rest == "" {
		return "", "", ""
	}
	return strings.TrimSuffix(arg[:len(arg)-len(rest)], "-"), "-" + rest[:1], strings.TrimPrefix(rest[1:], "=")
}

// kubectlArguments points each flag that names a file at a copy, and refuses those that would reach the real machine.
func kubectlArguments(tool *Tool) (args []string, kubeconfig string, _ error) {
	c := tool.call
	subcommand, switches := kubectlSubcommand(c.Args), "ARhiqtw"
	if slices.Contains(refusedSubcommands, subcommand) || slices.Contains(c.Args, "edit-last-applied") {
		return nil, "", c.NotModelled("kubectl " + subcommand)
	}
	if subcommand == "logs" {
		switches += "fp"
	}
	for i := 0; i < len(c.Args); i++ {
		arg := c.Args[i]
		if arg == "--" {
			return append(args, c.Args[i:]...), kubeconfig, nil
		}
		before, flag, value := splitFlag(arg, switches)
		isFile, isOutput := slices.Contains(fileFlags, flag), flag == "-o" || flag == "--output"
		if (isFile || isOutput || flag == "--kubeconfig") && value == "" && i+1 < len(c.Args) {
			i++
			value = c.Args[i]
		}
		if before != "" && (isFile || isOutput) {
			args = append(args, before)
		}
		format, _, _ := strings.Cut(value, "=")
		switch {
		case flag == "--kubeconfig":
			kubeconfig = value
		case isFile:
			staged, err := stageFlagValue(tool, flag, value)
			if err != nil {
				return nil, "", err
			}
			args = append(args, flag, staged)
		case isOutput && !strings.HasSuffix(format, "file"):
			args = append(args, flag, value)
		case isOutput, slices.Contains(refusedFlags, flag), strings.HasSuffix(flag, "-file"), strings.Contains(flag, "-dir"):
			return nil, "", c.NotModelled("kubectl " + arg)
		default:
			args = append(args, arg)
		}
	}
	return args, kubeconfig, nil
}

// stageFlagValue takes a list of files. In --from-file each can have a key.
func stageFlagValue(tool *Tool, flag, value string) (string, error) {
	items := strings.Split(value, ",")
	for i, item := range items {
		if item == "-" {
			continue
		}
		var key string
		if at := strings.Index(item, "="); at >= 0 && flag == "--from-file" {
			key, item = item[:at+1], item[at+1:]
		}
		staged, err := tool.Input(item)
		if err != nil {
			return "", err
		}
		items[i] = key + staged
	}
	return strings.Join(items, ","), nil
}
