package program

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"k8s.io/client-go/rest"
)

// InContainer runs a program as the process of a real container.
func InContainer(ctx context.Context, main Main, tag string, args []string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	namespace, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	if err != nil {
		return err
	}
	address := func(port uint16) string { return ":" + strconv.Itoa(int(port)) }
	return main(ctx, &Process{
		Pod: pod, Namespace: string(namespace), Tag: tag, Args: args, InContainer: true,
		Getenv: os.Getenv, ReadFile: os.ReadFile, Output: os.Stderr, Kube: config,
		WriteFile:    func(path string, content []byte) error { return os.WriteFile(path, content, 0o644) },
		NotModelled:  func(sentence string) { fmt.Fprintln(os.Stderr, sentence) },
		HoldMemory:   new(ballast).resize,
		Dial:         (&net.Dialer{}).DialContext,
		Listen:       func(port uint16) (net.Listener, error) { return net.Listen("tcp", address(port)) },
		ListenPacket: func(port uint16) (net.PacketConn, error) { return net.ListenPacket("udp", address(port)) },
	})
}

// ballast is memory that has been written to, since a cgroup counts no other.
type ballast struct{ mebibytes [][]byte }

func (b *ballast) resize(size int64) {
	const mebibyte = 1 << 20
	wanted := int(max(size, 0) / mebibyte)
	for len(b.mebibytes) < wanted {
		b.mebibytes = append(b.mebibytes, bytes.Repeat([]byte{1}, mebibyte))
	}
	clear(b.mebibytes[wanted:])
	b.mebibytes = b.mebibytes[:wanted]
}
