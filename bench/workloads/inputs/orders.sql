-- For `postgres --single -j`, where a command ends with a semicolon and an empty line.
select setseed(1.0 / current_setting('bench.seed')::int);

create table customers (id int primary key, name text, region int, balance numeric(12, 2));
create table orders (id int primary key, customer int, day date, amount numeric(10, 2), note text);

insert into customers
select n, 'customer ' || md5(random()::text), floor(random() * 25), 0
from generate_series(1, 4000) n;

insert into orders
select n, 1 + floor(random() * 4000), date '2020-01-01' + floor(random() * 1000)::int,
       random() * 500, substr(md5(random()::text), 1, 12)
from generate_series(1, 50000) n;

create index on orders (customer);
create index on orders (note);
set default_statistics_target = 200;
analyze customers, orders;

-- Short statements, each parsed and planned anew.
do $$
declare
    who int;
    owed numeric;
begin
    for turn in 1..2500 loop
        who := 1 + floor(random() * 4000);
        execute format('select coalesce(sum(o.amount), 0) from orders o join customers c '
                       'on c.id = o.customer where c.id = %s', who) into owed;
        execute format('update customers set balance = balance + %s where id = %s', owed, who);
        insert into orders values (50000 + turn, who, date '2023-01-01', owed / 100, 'fee');
    end loop;
end $$;

select region, count(*), sum(amount), round(avg(balance), 2)
from orders join customers on customers.id = customer group by region order by region;

select to_char(day, 'YYYY-MM') as month, count(distinct customer), max(amount)
from orders group by 1 order by 1;

select customer, sum(running) from (
    select customer, sum(amount) over (partition by customer order by day, id) as running
    from orders) totals
group by customer order by 2 desc, 1 limit 20;

select count(*) from orders where note ~ '^[a-f]+[0-9]{2}' or note like '%abc%';

delete from orders where amount < 100;

select count(*), sum(amount) from orders o
where amount > (select balance / 10 from customers where id = o.customer);

