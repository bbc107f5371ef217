SELECT id AS product_id, name, price FROM original.products
