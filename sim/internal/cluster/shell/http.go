package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func init() { register(map[string]Command{"curl": curl, "wget": wget}) }

// request is what curl and wget have in common.
type request struct {
	method, url, user   string
	agent               string
	headers             []string
	body                []byte
	insecure, redirects bool
	caFile, cert, key   string
	// The limits are in seconds, and empty for none.
	connectLimit, limit string
}

type response struct {
	*http.Response
	body []byte
}

func (c *Call) clientTLS(r request) (*tls.Config, error) {
	// An empty pool keeps the real machine's authorities out of it.
	config := &tls.Config{InsecureSkipVerify: r.insecure, RootCAs: x509.NewCertPool()}
	authorities, err := c.ReadFile(cmp.Or(r.caFile, "/etc/ssl/certs/ca-certificates.crt"))
	if err != nil && r.caFile != "" {
		return nil, err
	}
	config.RootCAs.AppendCertsFromPEM(authorities)
	if r.cert == "" {
		return config, nil
	}
	cert, certErr := c.ReadFile(r.cert)
	key, keyErr := c.ReadFile(cmp.Or(r.key, r.cert))
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

func (c *Call) fetch(ctx context.Context, r request) (response, error) {
	config, tlsErr := c.clientTLS(r)
	c.missedIn(tlsErr)
	limit, limitErr := seconds(cmp.Or(r.limit, "0"))
	connectLimit, connectErr := seconds(cmp.Or(r.connectLimit, "300"))
	if err := errors.Join(tlsErr, limitErr, connectErr); err != nil {
		return response{}, err
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectLimit)
		defer cancel()
		return c.dial(ctx, network, address)
	}
	client := &http.Client{
		Timeout:   limit,
		Transport: &http.Transport{DialContext: dial, TLSClientConfig: config, TLSHandshakeTimeout: connectLimit, DisableKeepAlives: true},
	}
	if !r.redirects {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	if !strings.Contains(r.url, "://") {
		r.url = "http://" + r.url
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, r.url, bytes.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	sent.Header.Set("User-Agent", r.agent)
	if r.body != nil {
		sent.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ":")
		sent.Header.Set(name, strings.TrimSpace(value))
	}
	sent.Host = cmp.Or(sent.Header.Get("Host"), sent.Host)
	if user, password, ok := strings.Cut(r.user, ":"); ok {
		sent.SetBasicAuth(user, password)
	}
	answer, err := client.Do(sent)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return response{}, failure.Err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, Capacity))
	return response{answer, body}, err
}

func (r response) head() []byte {
	head := bytes.NewBufferString(r.Proto + " " + r.Status + "\r\n")
	_ = r.Header.Write(head) // Writing to a buffer cannot fail.
	return append(head.Bytes(), "\r\n"...)
}

// curlStatus is from https://curl.se/libcurl/c/libcurl-errors.html.
func curlStatus(err error) (Exit, string) {
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return 6, "Could not resolve host: " + failure.Name
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return 28, "Operation timed out"
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return 7, "Failed to connect: " + err.Error()
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return 60, "SSL certificate problem: " + err.Error()
	}
	if strings.Contains(err.Error(), "tls: ") {
		return 35, err.Error()
	}
	return 56, err.Error()
}

func curl(ctx context.Context, c *Call) error {
	o := c.Options()
	method, headers, user := o.String("-X --request", ""), o.List("-H --header"), o.String("-u --user", "")
	data, binary, raw, json := o.List("-d --data"), o.List("--data-binary"), o.List("--data-raw"), o.List("--json")
	output, remoteName, writeOut := o.String("-o --output", "-"), o.Bool("-O --remote-name"), o.String("-w --write-out", "")
	silent, showError, fail := o.Bool("-s --silent"), o.Bool("-S --show-error"), o.Bool("-f --fail")
	onlyHead, withHead := o.Bool("-I --head"), o.Bool("-i --include")
	insecure, redirects := o.Bool("-k --insecure"), o.Bool("-L --location")
	caFile, cert, key := o.String("--cacert", ""), o.String("-E --cert", ""), o.String("--key", "")
	limit, connectLimit := o.String("-m --max-time", ""), o.String("--connect-timeout", "")
	retries, urls := o.Int("--retry", 0), o.List("--url")
	agent, delay, retryTime := o.String("-A --user-agent", "curl"), o.Int("--retry-delay", 0), o.Int("--retry-max-time", 0)
	retryRefused, retryAll, verbose := o.Bool("--retry-connrefused"), o.Bool("--retry-all-errors"), o.Bool("-v --verbose")
	o.IgnoreValue("--noproxy")
	o.Ignore("-4 -g --compressed --http1.1 --no-progress-meter")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *verbose {
		c.Omits("what curl --verbose prints")
	}
	r := request{
		method: http.MethodGet, user: *user, agent: *agent, headers: *headers, insecure: *insecure, redirects: *redirects,
		caFile: *caFile, cert: *cert, key: *key, limit: *limit, connectLimit: *connectLimit,
	}
	if len(*json) > 0 {
		r.headers = append([]string{"Content-Type: application/json", "Accept: application/json"}, r.headers...)
	}
	if err := errors.Join(c.readValues(*data, "\r\n"), c.readValues(*binary, ""), c.readValues(*json, "")); err != nil {
		return err
	}
	if values := slices.Concat(*data, *binary, *raw, *json); len(values) > 0 {
		r.method, r.body = http.MethodPost, []byte(strings.Join(values, "&"))
	}
	if *onlyHead {
		r.method = http.MethodHead
	}
	r.method = cmp.Or(*method, r.method)
	failed := func(status Exit, message string) error {
		if *silent && !*showError {
			return status
		}
		return c.Fail(status, "(%d) %s", status, message)
	}
	return c.each(append(*urls, operands...), func(address string) error {
		r.url = address
		started := time.Now()
		answer, err := c.fetch(ctx, r)
		for try := range *retries {
			hasFailed := err != nil || *fail && answer.StatusCode >= 400
			if !isTransient(answer, err, *retryRefused) && (!*retryAll || !hasFailed) {
				break
			}
			pause := time.Second << min(try, 9)
			if *delay > 0 {
				pause = time.Duration(*delay) * time.Second
			}
			if *retryTime > 0 && time.Since(started) > time.Duration(*retryTime)*time.Second || !poll.Pause(ctx, pause) {
				break
			}
			answer, err = c.fetch(ctx, r)
		}
		defer c.writeOut(*writeOut, answer, started)
		if err != nil {
			return failed(curlStatus(err))
		}
		if *fail && answer.StatusCode >= 400 {
			return failed(22, fmt.Sprint("The requested URL returned error: ", answer.StatusCode))
		}
		if *onlyHead || *withHead {
			answer.body = append(answer.head(), answer.body...)
		}
		if *remoteName {
			*output = path.Base(answer.Request.URL.Path)
		}
		return c.WriteFile(*output, answer.body)
	})
}

// isTransient reports whether curl --retry tries again: https://curl.se/docs/manpage.html#--retry.
func isTransient(answer response, err error, evenIfRefused bool) bool {
	if err == nil {
		return slices.Contains([]int{408, 429, 500, 502, 503, 504}, answer.StatusCode)
	}
	status, _ := curlStatus(err)
	return status == 6 || status == 28 || evenIfRefused && errors.Is(err, syscall.ECONNREFUSED)
}

// readValues replaces each of curl's values that names a file with that file's content, less the characters in dropped.
func (c *Call) readValues(values []string, dropped string) error {
	for i, value := range values {
		if name, ok := strings.CutPrefix(value, "@"); ok {
			content, err := c.ReadFile(name)
			if err != nil {
				return err
			}
			values[i] = strings.Join(strings.FieldsFunc(string(content), func(r rune) bool { return strings.ContainsRune(dropped, r) }), "")
		}
	}
	return nil
}

func (c *Call) writeOut(format string, answer response, started time.Time) {
	code := "000"
	if answer.Response != nil {
		code = strconv.Itoa(answer.StatusCode)
	}
	text := strings.NewReplacer(`\n`, "\n", `\t`, "\t", "%{http_code}", code, "%{response_code}", code,
		"%{time_total}", fmt.Sprintf("%.6f", time.Since(started).Seconds()),
		"%{size_download}", strconv.Itoa(len(answer.body))).Replace(format)
	if strings.Contains(text, "%{") {
		c.Omits("curl --write-out " + format)
	}
	fmt.Fprint(c.Stdout, text)
}

func wget(ctx context.Context, c *Call) error {
	o := c.Options()
	output, quiet, spider := o.String("-O --output-document", ""), o.Bool("-q --quiet"), o.Bool("--spider")
	headers, data, method := o.List("--header"), o.String("--post-data --body-data", ""), o.String("--method", "")
	insecure, caFile := o.Bool("--no-check-certificate"), o.String("--ca-certificate", "")
	limit, withHead := o.String("-T --timeout", ""), o.Bool("-S --server-response")
	agent := o.String("-U --user-agent", "Wget")
	o.IgnoreValue("-t -Y --tries") // BusyBox's tries once.
	o.Ignore("-4 -n -v --no-verbose --no-proxy")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	r := request{
		method: http.MethodGet, agent: *agent, headers: *headers, insecure: *insecure, redirects: true, caFile: *caFile, limit: *limit,
	}
	if *data != "" {
		r.method, r.body = http.MethodPost, []byte(*data)
	}
	r.method = cmp.Or(*method, r.method)
	return c.each(operands, func(address string) error {
		r.url = address
		if !*quiet {
			fmt.Fprintln(c.Stderr, "Connecting to", address)
		}
		// The messages are BusyBox's: https://git.busybox.net/busybox/tree/networking/wget.c
		answer, err := c.fetch(ctx, r)
		if failure, ok := errors.AsType[*net.DNSError](err); ok {
			return fmt.Errorf("bad address '%s'", failure.Name)
		}
		if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
			return errors.New("download timed out")
		}
		if err != nil {
			return fmt.Errorf("can't connect to remote host: %w", err)
		}
		if *withHead {
			fmt.Fprintf(c.Stderr, "%s", answer.head())
		}
		if answer.StatusCode >= 400 {
			return fmt.Errorf("server returned error: %s %s", answer.Proto, answer.Status)
		}
		if *spider {
			return nil
		}
		_, name := path.Split(answer.Request.URL.Path)
		return c.WriteFile(cmp.Or(*output, name, "index.html"), answer.body)
	})
}
