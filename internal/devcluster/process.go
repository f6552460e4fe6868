package devcluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const stopTimeout = 5 * time.Second

// Process is a node or a participant, through any number of starts.
type Process struct {
	Name string
	Addr string
	// Log is the file that takes its standard error.
	Log string

	command []string
	env     []string

	mu   sync.Mutex
	life *life
}

// life is one run of a process.
type life struct {
	process *os.Process
	stdin   io.WriteCloser
	// said carries the lines of its standard output.
	said   chan string
	exited chan struct{}
}

// Start runs the process, and waits until it listens.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the child has its own copy

	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), p.env...), log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	l := &life{process: cmd.Process, stdin: stdin, said: make(chan string, 4), exited: make(chan struct{})}
	go func() {
		defer close(l.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			select {
			case l.said <- lines.Text():
			default: // nobody waits for it
			}
		}
		_ = cmd.Wait() // its log says why
	}()
	p.mu.Lock()
	p.life = l
	p.mu.Unlock()
	return p.await(context.Background(), saidReady)
}

func (p *Process) current() *life {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.life
}

// await waits for the process to say a line.
func (p *Process) await(ctx context.Context, line string) error {
	for l := p.current(); ; {
		select {
		case said := <-l.said:
			if said == line {
				return nil
			}
		case <-l.exited:
			return fmt.Errorf("%s stopped: %s", p.Name, p.lastWords())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Process) lastWords() string {
	log, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(log))
	return strings.TrimPrefix(text[strings.LastIndex(text, "\n")+1:], "lockstep: ")
}

// PID returns the id of the process's latest run.
func (p *Process) PID() int { return p.current().process.Pid }

// Exited is closed when the latest run has ended.
func (p *Process) Exited() <-chan struct{} { return p.current().exited }

// Kill sends SIGKILL, and waits until the process is gone.
func (p *Process) Kill() {
	if l := p.current(); l != nil {
		_ = l.process.Kill() // it may be gone already
		<-l.exited
	}
}

// Stop asks the process to exit, and kills it if it does not.
func (p *Process) Stop() {
	if l := p.current(); l != nil {
		_ = l.stdin.Close() // it may be gone already
		select {
		case <-l.exited:
		case <-time.After(stopTimeout):
			p.Kill()
		}
	}
}
