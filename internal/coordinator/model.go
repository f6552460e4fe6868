package coordinator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// storeModel is the model of a store, and its last compilation.
type storeModel struct {
	logged *txlog.Model
	// spec has passed [model.Parse] before it was logged.
	spec *model.Spec

	mu       sync.Mutex
	tables   *catalog.Tables
	compiled *model.Model
	err      error
}

func newStoreModel(logged *txlog.Model) *storeModel {
	m := &storeModel{logged: logged}
	m.spec, _ = model.Parse("model", logged.Source)
	return m
}

// compile binds the model to a description, unless it is bound to that one already.
func (m *storeModel) compile(tables *catalog.Tables) (*model.Model, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables == tables {
		return m.compiled, m.err
	}
	compiled, err := model.Compile(m.spec, tables, m.logged.Helpers)
	for i := 0; err == nil && i < len(compiled.Helpers); i++ {
		if helper := compiled.Helpers[i]; helper.DDL != "" || !slices.Contains(m.logged.Helpers, helper.Table.Name) {
			err = problem.New(problem.Invalid, "the helper table %s is missing", helper.Table.Name)
		}
	}
	if m.tables, m.compiled, m.err = tables, compiled, nil; err != nil {
		m.compiled, m.err = nil, problem.New(problem.Invalid,
			"the tables of store %s have changed, and no longer fit its model: mend them, or run `lockstep model apply`\n%v", m.spec.Store, err)
	}
	return m.compiled, m.err
}

// Models lists the models.
func (l *Leader) Models() ([]*pb.Model, error) {
	var models []*pb.Model
	stores := l.stores.Load()
	for _, name := range stores.names() {
		if m := stores.models[name]; m != nil {
			models = append(models, &pb.Model{Store: name, Source: m.logged.Source})
		}
	}
	return models, l.epoch.Confirm()
}

// application is a model on its way into the catalog.
type application struct {
	*scope
	spec  *model.Spec
	store *store
	// model is the new one, as last examined, and same says that it is in force.
	model *model.Model
	same  bool
}

// ApplyModel gives a store a model, once the transactions under way in it have ended.
func (l *Leader) ApplyModel(ctx context.Context, file, source string) (*pb.ApplyModelResponse, error) {
	spec, err := model.Parse(cmp.Or(file, "model"), source)
	if err != nil {
		return nil, err
	}
	a := &application{scope: l.newScope(0, "a change to the model of store "+spec.Store), spec: spec}
	defer a.release()
	// Creating tables is slow, so it comes before the lock, and all is examined again after.
	if err := a.examine(ctx); err != nil {
		return nil, err
	}
	if !a.same {
		if err := a.install(ctx); err != nil {
			return nil, err
		}
	}
	helpers := codec.Each(a.model.Helpers, func(h model.Helper) *pb.Model_Helper { return &pb.Model_Helper{Table: h.Table.Name, Why: h.Why} })
	return &pb.ApplyModelResponse{Model: &pb.Model{Store: spec.Store, Source: source, Helpers: helpers}, Changed: !a.same}, l.epoch.Confirm()
}

func (a *application) install(ctx context.Context) error {
	l, store := a.leader, a.spec.Store
	if ddl := strings.Join(codec.Each(a.model.Helpers, func(h model.Helper) string { return h.DDL }), ""); ddl != "" {
		if _, err := l.ApplySchema(ctx, store, ddl); err != nil {
			return err
		}
	}
	if _, err := a.Lock(ctx, []lock.Lock{{Key: catalog.StoreLock(store), Mode: lock.Exclusive}}); err != nil {
		return err
	}
	if err := a.examine(ctx); err != nil {
		return err
	}
	helpers := codec.Each(a.model.Helpers, func(h model.Helper) string { return h.Table.Name })
	err := l.epoch.SetModel(store, &txlog.Model{Source: a.spec.Source, Helpers: helpers}, a.stores.version)
	l.followCatalog()
	return err
}

// examine compiles the model against the store as it is now, and refuses one that
// would take something for granted about the rows that are there.
func (a *application) examine(ctx context.Context) (err error) {
	a.stores = a.leader.stores.Load()
	if a.store, err = a.stores.find(a.spec.Store); err != nil {
		return problem.New(problem.Invalid, "%s: %v", a.spec.File, err)
	}
	for _, name := range a.spec.Names() {
		if other := a.stores.concepts[strings.ToLower(name)]; other != "" && other != a.spec.Store {
			return problem.New(problem.Exists, "%s: the name %s is taken by the model of store %s", a.spec.File, name, other)
		}
	}
	tables, err := a.store.describe(ctx)
	if err != nil {
		return err
	}
	var old *model.Model
	var kept []string
	if current := a.stores.models[a.spec.Store]; current != nil {
		old, _ = current.compile(tables) // one that no longer fits vouches only for its helpers
		if kept = current.logged.Helpers; old != nil && current.logged.Source == a.spec.Source {
			a.model, a.same = old, true
			return nil
		}
	}
	if a.model, err = model.Compile(a.spec, tables, nil); err != nil {
		return err
	}
	for _, gap := range a.model.Gaps(old, kept) {
		for _, witness := range gap.Witnesses {
			if err := a.requireEmpty(ctx, tables, witness.Name, gap.What); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *application) requireEmpty(ctx context.Context, tables *catalog.Tables, name, gap string) error {
	t, found := tables.Exact(name)
	if !found {
		return nil
	}
	pages, err := a.Read(ctx, []eval.Read{{Table: t, Span: participant.Span{Table: t.Name, Version: t.Version, Limit: 1}}})
	if err == nil && len(pages[0].Rows) > 0 {
		return problem.New(problem.Invalid, "%s: %s, but table %s has rows, and existing rows are not converted: apply the model to empty tables",
			a.spec.File, gap, t.FullName)
	}
	return err
}

// RemoveModel has a store forget its model, once the transactions under way in it have ended.
func (l *Leader) RemoveModel(ctx context.Context, name string) error {
	s, err := l.stores.Load().find(name)
	if err != nil {
		return err
	}
	held, err := l.acquire(ctx, "the removal of the model of store "+s.name, []lock.Lock{{Key: catalog.StoreLock(s.name), Mode: lock.Exclusive}})
	if err != nil {
		return err
	}
	defer held.Release()
	err = l.epoch.SetModel(s.name, nil, l.stores.Load().version)
	l.followCatalog()
	return err
}
