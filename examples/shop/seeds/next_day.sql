-- A day in the shop. Apply it with `nightshift local feed shop seeds/next_day.sql`.
UPDATE orders SET status = CASE WHEN id % 20 = 0 THEN 'cancelled' ELSE 'shipped' END, updated_at = now() WHERE status = 'placed';
UPDATE customers SET region = 'Hokkaido', updated_at = now() WHERE id % 200 = 0;
UPDATE products SET price = price + 1 WHERE category = 'Coffee';

INSERT INTO orders (customer_id) SELECT 1 + floor(2000 * random()) FROM generate_series(1, 280);
CALL fill_orders();
