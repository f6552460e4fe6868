store: db
entities:
  Customer: {key: [id], attributes: [email, name, points], unique: [[email]]}
  Order:    {key: [id], attributes: [cents, extras]}
relationships:
  Places: {from: Customer, to: Order, cardinality: one-to-many, required: true}
tables:
  customers:
    rows: Customer
    columns: {id: Customer.id, email: Customer.email, name: Customer.name, points: Customer.points}
  customers_by_email:
    rows: Customer
    columns: {email: Customer.email, name: Customer.name, points: Customer.points}
  orders:
    rows: Order
    columns: {id: Order.id, cents: Order.cents, extras: Order.extras}
  orders_by_customer:
    rows: [Places]
    columns: {customer: Customer.id, id: Order.id, name: Customer.name, spent: sum(Order.cents), cents: Order.cents}
  orders_by_extra:
    rows: Order
    columns: {extra: each(Order.extras), id: Order.id}
  recent_orders:
    rows: Order
    columns: {id: Order.id, cents: Order.cents}
  search:
    - {rows: Customer, columns: {kind: "customer", id: Customer.id, label: Customer.name}}
    - {rows: Order, columns: {kind: "order", id: Order.id, cents: Order.cents}}
  activity:
    - {rows: Customer, columns: {id: Customer.id, things: count()}}
    - {rows: Order, columns: {id: Order.id, things: count()}}
  regulars:
    rows: Customer
    optional: [Places]
    columns: {id: Customer.id, name: Customer.name, orders: count()}
