package vcenter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// Single Sign-On's default policy.
const (
	maxFailures   = 5
	failureWindow = 180 * time.Second
	lockTime      = 300 * time.Second
	// remembered is how many of its passwords an account cannot have again.
	remembered = 5
)

type account struct {
	name string
	// passwords has the present one first.
	passwords   []string
	failures    []time.Time
	lockedUntil time.Time
	resets      int
}

// directory is Single Sign-On's accounts.
type directory struct {
	mu       sync.Mutex
	accounts []*account
}

// accountOf takes a name with or without its domain.
func accountOf(name string) string {
	principal := principalOf(name)
	if !strings.Contains(principal, "@") {
		return principal + "@vsphere.local"
	}
	return principal
}

func (d *directory) with(name string, use func(*account) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.accounts {
		if a.name == accountOf(name) {
			return use(a)
		}
	}
	return fmt.Errorf("no account is named %q", name)
}

// admit decides a login. A locked account refuses the right password too, and the administrator is never locked.
func (d *directory) admit(name, password string, now time.Time) (admitted bool) {
	_ = d.with(name, func(a *account) error {
		if password == a.passwords[0] {
			admitted = !now.Before(a.lockedUntil)
			return nil
		}
		a.failures = append(a.failures[max(len(a.failures)-maxFailures+1, 0):], now)
		if len(a.failures) == maxFailures && now.Sub(a.failures[0]) <= failureWindow && a.name != fixture.Administrator {
			a.lockedUntil = now.Add(lockTime)
		}
		return nil
	})
	return admitted
}

// reset also unlocks the account.
func (d *directory) reset(name, password string) error {
	return d.with(name, func(a *account) error {
		if slices.Contains(a.passwords, password) {
			return errors.New("the new password is one of the account's last five")
		}
		a.passwords = append([]string{password}, a.passwords[:min(len(a.passwords), remembered-1)]...)
		a.failures, a.lockedUntil = nil, time.Time{}
		a.resets++
		return nil
	})
}

// RotatePassword gives an account a password that nobody is told. Its sessions go on.
func (v *VCenter) RotatePassword(name string) error { return v.accounts.reset(name, rand.Text()) }

// cli is dir-cli. It checks a password that it is given, and does not ask for one.
func (d *directory) cli(_ context.Context, c *hosts.Call) error {
	o := c.Options()
	accountFlag, newFlag := o.String("--account", ""), o.String("--new", "")
	login, given := o.String("--login", fixture.Administrator), o.String("--password", "")
	o.IgnoreValue("--level")
	words, err := o.Parse()
	if err != nil {
		return err
	}
	if *given == "" && c.ByOperator() {
		c.Omits("dir-cli's question for the administrator's password")
	}
	if *given != "" && (accountOf(*login) != fixture.Administrator || !d.admit(*login, *given, time.Now())) {
		return errors.New("failed to log in to the directory as its administrator")
	}
	verb, name, password := strings.Join(words, " "), *accountFlag, *newFlag
	switch {
	case verb == "user find-by-name" && name != "":
		return d.with(name, func(a *account) error {
			short, _, _ := strings.Cut(a.name, "@")
			locked := strings.ToUpper(fmt.Sprint(time.Now().Before(a.lockedUntil)))
			_, err := fmt.Fprintf(c.Stdout, "Account: %s\nUPN: %s\nAccount locked: %s\n", short, a.name, locked)
			return err
		})
	case verb == "password reset" && name != "" && password != "":
		if err := d.reset(name, password); err != nil {
			return err
		}
		c.Args = []string{verb, "--account", name} // The record must not hold the password.
		c.Changed("reset", "account", name)
		fmt.Fprintf(c.Stdout, "Password was reset successfully for [%s]\n", name)
		return nil
	}
	if len(words) > 0 && verb != "user find-by-name" && verb != "password reset" {
		return c.Unknown(strings.Join(words[:min(len(words), 2)], " "))
	}
	return errors.New("usage: dir-cli user find-by-name --account NAME --level 2 | password reset --account NAME --new PASSWORD")
}
