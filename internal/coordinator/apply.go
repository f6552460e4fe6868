package coordinator

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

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

// application is a model on its way into the catalog.
type application struct {
	*scope
	spec      *model.Spec
	described *catalog.Tables
	// model is the new one, as last examined, and same says that it is in force.
	model *model.Model
	same  bool
}

// ApplyModel gives a store a model, once the transactions under way in it have ended.
func (l *Leader) ApplyModel(ctx context.Context, request *pb.ApplyModelRequest) (*pb.ApplyModelResponse, error) {
	file, source := request.GetFile(), request.GetSource()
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
		if _, err := l.ApplySchema(ctx, store, ddl, true); err != nil {
			return err
		}
	}
	if _, err := a.Lock(ctx, []lock.Lock{{Key: catalog.StoreLock(store), Mode: lock.Exclusive}}); err != nil {
		return err
	}
	if err := a.examine(ctx); err != nil {
		return err
	}
	logged := &txlog.Model{Source: a.spec.Source, Helpers: codec.Each(a.model.Helpers, func(h model.Helper) string { return h.Table.Name })}
	for _, t := range slices.DeleteFunc(a.described.All(), func(t *catalog.Table) bool { return !a.model.Writes(t) }) {
		definition, err := proto.Marshal(codec.EncodeTable(t.Table))
		if err != nil {
			return err
		}
		logged.Tables = append(logged.Tables, definition)
	}
	err := l.epoch.SetModel(store, logged, a.stores.version)
	l.followCatalog()
	return err
}

// examine compiles the model against the store as it is now, and refuses one that
// would take something for granted about the rows that are there.
func (a *application) examine(ctx context.Context) (err error) {
	a.stores = a.leader.stores.Load()
	store, err := a.stores.find(a.spec.Store)
	if err != nil {
		return problem.New(problem.Invalid, "%s: %v", a.spec.File, err)
	}
	for _, name := range a.spec.Names() {
		if other := a.stores.concepts[strings.ToLower(name)]; other != "" && other != a.spec.Store {
			return problem.New(problem.Exists, "%s: the name %s is taken by the model of store %s", a.spec.File, name, other)
		}
		if a.stores.families[strings.ToLower(name)] != nil {
			return problem.New(problem.Exists, "%s: the name %s is taken by a sharded table", a.spec.File, name)
		}
	}
	tables, err := store.describe(ctx)
	if err != nil {
		return err
	}
	a.described = tables
	var old *model.Model
	if current := a.stores.models[a.spec.Store]; current != nil {
		if a.model, err = current.compile(tables); err == nil && current.logged.Source == a.spec.Source {
			a.same = true
			return nil
		}
		if old, err = current.asApplied(); err != nil {
			return err
		}
	}
	if a.model, err = model.Compile(a.spec, tables, nil); err != nil {
		return err
	}
	for _, gap := range a.model.Gaps(old) {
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
