package shell

import (
	"context"
	"io"
	"sync/atomic"

	"golang.org/x/term"
)

const (
	ctrlC = 3
	// ctrlU erases the line.
	ctrlU = 21
	// typeAhead is how many keys wait while a command runs. Later ones are dropped, as by a terminal driver.
	typeAhead = 1 << 16
)

// console is the terminal of a person who types.
type console struct {
	*term.Terminal
	size func() (columns, rows int)
	keys chan byte
	// interrupt ends the command in the foreground. It is nil while a prompt waits.
	interrupt atomic.Pointer[context.CancelFunc]
}

func newConsole(streams Streams) *console {
	c := &console{size: streams.Size, keys: make(chan byte, typeAhead)}
	c.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyboard(c.keys), streams.Stdout}, "")
	go c.listen(streams.Stdin)
	return c
}

// listen reads keys even while a command runs, so that Ctrl-C can end it.
func (c *console) listen(stdin io.Reader) {
	defer close(c.keys)
	for key := make([]byte, 1); ; {
		if _, err := io.ReadFull(stdin, key); err != nil {
			return
		}
		interrupt := c.interrupt.Load()
		switch {
		case key[0] != ctrlC:
			c.press(key[0])
		case interrupt != nil:
			(*interrupt)()
		default:
			c.press(ctrlU)
			c.press('\r')
		}
	}
}

func (c *console) press(key byte) {
	select {
	case c.keys <- key:
	default:
	}
}

// foreground returns a context that Ctrl-C ends.
func (c *console) foreground(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	c.interrupt.Store(&cancel)
	return ctx
}

func (c *console) readLine(prompt string) (string, error) {
	defer c.interrupt.Store(c.interrupt.Swap(nil))
	if c.size != nil {
		if columns, rows := c.size(); columns > 0 {
			_ = c.SetSize(columns, rows) // It fails only if the terminal has gone, which the read then finds.
		}
	}
	c.SetPrompt(prompt)
	return c.ReadLine()
}

type keyboard <-chan byte

func (k keyboard) Read(into []byte) (int, error) {
	key, open := <-k
	if !open {
		return 0, io.EOF
	}
	return copy(into, []byte{key}), nil
}
