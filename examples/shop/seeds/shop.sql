-- Ninety days of a generated shop, up to yesterday.
SELECT setseed(0.25);

CREATE TABLE customers (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    email text NOT NULL,
    phone varchar(20),
    region varchar(20) NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE products (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name varchar(60) NOT NULL,
    category varchar(20) NOT NULL,
    price numeric(8, 2) NOT NULL
);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    status varchar(12) NOT NULL DEFAULT 'placed',
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz
);
CREATE TABLE order_items (
    order_id bigint REFERENCES orders,
    line smallint,
    product_id integer NOT NULL REFERENCES products,
    quantity smallint NOT NULL,
    unit_price numeric(8, 2) NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (order_id, line)
);
CREATE INDEX ON orders (created_at);
CREATE INDEX ON orders (updated_at);
CREATE INDEX ON order_items (created_at);

-- Gives each order that has no items one to three of them.
CREATE PROCEDURE fill_orders() LANGUAGE sql AS $$
    INSERT INTO order_items
    SELECT pick.order_id, pick.line, p.id, pick.quantity, p.price, pick.created_at
    FROM (
        SELECT o.id AS order_id, line, o.created_at, 1 + floor(60 * random() ^ 1.5) AS product_id, 1 + floor(3 * random() ^ 2) AS quantity
        FROM orders AS o, generate_series(1, 1 + o.id % 3) AS line
        WHERE NOT EXISTS (SELECT FROM order_items WHERE order_id = o.id)
    ) AS pick
    JOIN products AS p ON p.id = pick.product_id
$$;

INSERT INTO customers (email, phone, region, updated_at)
SELECT 'customer' || n || '@example.com', '000-0000-' || lpad(n::text, 4, '0'),
       (ARRAY['Kanto', 'Kansai', 'Chubu', 'Kyushu', 'Tohoku'])[1 + floor(5 * random() ^ 2)],
       now() - interval '91 days' - n * interval '1 hour'
FROM generate_series(1, 2000) AS n;

INSERT INTO products (name, category, price)
SELECT category || ' no. ' || n, category, round((base * (0.5 + random()))::numeric, 2)
FROM (VALUES ('Tea', 9), ('Coffee', 14), ('Sweets', 6), ('Cups', 22), ('Kettles', 60), ('Books', 18)) AS kinds (category, base),
     generate_series(1, 10) AS n;

INSERT INTO orders (customer_id, status, created_at)
SELECT 1 + floor(2000 * random()), CASE WHEN n > 24700 THEN 'placed' WHEN random() < 0.03 THEN 'cancelled' ELSE 'shipped' END,
       now() - interval '1 day' - (25000 - n) * interval '311 seconds'
FROM generate_series(1, 25000) AS n;

CALL fill_orders();
ANALYZE;
