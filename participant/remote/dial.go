package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// A connection that has been silent for pingAfter is pinged, and is dropped if
	// pingTimeout passes without an answer.
	pingAfter   = 2 * time.Second
	pingTimeout = 5 * time.Second
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialer makes connections that can all be ended at once. An http.Transport can
// end only those that are idle.
type dialer struct {
	dial dialFunc
	life context.Context // ends with close
	end  context.CancelFunc

	mu   sync.Mutex
	open map[*conn]struct{}
}

func newDialer(dial dialFunc) *dialer {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	life, end := context.WithCancel(context.Background())
	return &dialer{dial: dial, life: life, end: end, open: map[*conn]struct{}{}}
}

func (d *dialer) transport() *http.Transport {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{
		DialContext:        d.dialContext,
		Protocols:          &protocols,
		DisableCompression: true,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout, WriteByteTimeout: pingTimeout},
	}
}

func (d *dialer) dialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if d.life.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	raw, err := d.dial(ctx, network, addr)
	if err != nil {
		return nil, &unreachable{addr: addr, cause: err}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	c := &conn{Conn: raw, dialer: d}
	d.open[c] = struct{}{}
	return c, nil
}

func (d *dialer) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end()
	for c := range d.open {
		_ = c.Conn.Close()
	}
	clear(d.open)
}

type conn struct {
	net.Conn
	dialer *dialer
}

func (c *conn) Close() error {
	c.dialer.mu.Lock()
	delete(c.dialer.open, c)
	c.dialer.mu.Unlock()
	return c.Conn.Close()
}

// unreachable says that no connection could be made.
type unreachable struct {
	addr  string
	cause error
}

func (e *unreachable) Error() string {
	cause := e.cause
	if op, ok := errors.AsType[*net.OpError](cause); ok {
		cause = op.Err // the rest repeats the address
	}
	return fmt.Sprintf("nothing answers at %s (%v): check the address, or serve a store there with `lockstep participant --file FILE --listen %[1]s`",
		e.addr, cause)
}

func (e *unreachable) Unwrap() error { return e.cause }
