# A draft, from the keys, names and types of the tables. No row was read.
# Review each guess before you apply it: a repair makes the rows agree with the model, right or wrong.
store: local
entities:
  Customer:  # guess: from the name and key of customers
    key: [id]
    attributes: [created_at, email, name]
    unique: [[email]]  # guess: from the key of customers_by_email
  Order:        {key: [id], attributes: [placed_at, status, total]}  # guess: from the name and key of orders
  # guess: order_history seems to copy nothing, so each of its rows is one
  OrderHistory: {key: [order_id, changed_at], attributes: [status]}
  Product:      {key: [sku], attributes: [categories, name, price]}  # guess: from the name and key of products
  Return:       {key: [id], attributes: [product_price]}  # guess: from the name and key of returns
relationships:
  # guess: orders.customer_id names one Customer
  CustomerHasOrder: {from: Customer, to: Order, cardinality: one-to-many}
  # guess: the key of order_items names both
  Item:             {from: Order, to: Product, cardinality: many-to-many, attributes: [price, quantity]}
  ProductHasReturn: {from: Product, to: Return, cardinality: one-to-many}  # guess: returns.sku names one Product
tables:
  customers:
    rows: Customer
    source: true  # guess: keyed by the key of Customer, and named for it; a repair overwrites other copies with it
    columns: {customer_id: Customer.id, created_at: Customer.created_at, email: Customer.email, name: Customer.name}
  customers_by_email:
    rows: Customer  # guess: its name and columns fit Customer, so it copies every one
    columns: {email: Customer.email, customer_id: Customer.id, name: Customer.name}
  order_counts:
    rows: [CustomerHasOrder]  # guess: its columns are named as totals of these links
    columns: {customer_id: Customer.id, order_count: count()}
  order_history:
    rows: OrderHistory
    columns: {order_id: OrderHistory.order_id, changed_at: OrderHistory.changed_at, status: OrderHistory.status}
  order_items:
    rows: [Item]  # guess: its key names both ends, so it has every link
    columns:
      order_id: Order.id
      sku: Product.sku
      price: Item.price  # guess: it matches no attribute of either end
      quantity: Item.quantity  # guess: it matches no attribute of either end
  orders:
    rows: Order
    optional: [CustomerHasOrder]
    source: true  # guess: keyed by the key of Order, and named for it; a repair overwrites other copies with it
    columns:
      order_id: Order.id
      customer_id: Customer.id
      placed_at: Order.placed_at
      status: Order.status
      total: Order.total
  orders_by_customer:
    rows: [CustomerHasOrder]  # guess: its name and columns fit Order, so it copies every one
    columns:
      customer_id: Customer.id
      placed_at: Order.placed_at
      order_id: Order.id
      customer_name: Customer.name
      status: Order.status
      total: Order.total
  orders_by_status:
    rows: Order  # guess: its name and columns fit Order, so it copies every one
    columns:
      status: Order.status
      day: day(Order.placed_at)  # guess: named for a part of that time, in UTC
      placed_at: Order.placed_at
      order_id: Order.id
  products:
    rows: Product
    source: true  # guess: keyed by the key of Product, and named for it; a repair overwrites other copies with it
    columns: {sku: Product.sku, categories: Product.categories, name: Product.name, price: Product.price}
  products_by_category:
    rows: Product  # guess: its name and columns fit Product, so it copies every one
    columns:
      category: each(Product.categories)  # guess: named for one element
      sku: Product.sku
      name: Product.name
      price: Product.price
  returns:
    rows: Return
    optional: [ProductHasReturn]
    source: true  # guess: keyed by the key of Return, and named for it; a repair overwrites other copies with it
    columns:
      return_id: Return.id
      product_name: Product.name  # guess: a copy that follows the Product, by its name
      product_price: Return.product_price
      sku: Product.sku

# Not explained, and left to the application:
#   archived_orders: by the "archived" in its name, it may not be a copy of every Order
#   customers_by_name: it is a materialized view, which its store keeps
#   open_orders_by_status: by the "open" in its name, it may not be a copy of every Order
#   orders_by_bucket: nothing explains bucket, which is in its key
#   orders_by_total: its rows expire, so it may hold only some of what it lists
#   stock: by the "stock" in its name, it may not be a copy of every Product
